"""Can a change too small to see fool a real image classifier?

We take a ResNet-18 that was trained on ImageNet, and move no colour of a photograph by more than 2 of its 255 levels.
The weights (47 MB) are downloaded once, which needs the extra "hub". Give a file of your own as the argument.
"""

# %% The network and the photograph
import sys
from pathlib import Path

import numpy as np
from matplotlib import cbook
from matplotlib.figure import Figure

import attacks
import minigrad
from experiments.figures import BLUE, RED, save_figure
from minigrad import hub, nn

model, names = hub.imagenet_resnet18(), hub.imagenet_classes()
own = sys.argv[1:] if Path(sys.argv[0]).stem.endswith("photograph") else []  # a notebook has arguments of its own
x = hub.imagenet_input(own[0] if own else cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
answer = minigrad.predict(model, x)

# %% Aim at a class that has nothing to do with the picture
# PGD, which lesson 5 writes out, here takes small steps on the pixels that lower the loss of the target class.
LEVELS, target = 2, names.index("toaster")
attacked = attacks.pgd(model, x, answer, eps=LEVELS / 255, steps=30, step_size=0.25 / 255, target=target, rng=0)

# %% An image file holds whole levels only, so the attack counts only if it survives rounding
attacked = np.round(attacked * 255) / 255
change = np.round((attacked - x) * 255)
captions = {}
for title, image in {"photograph": x, "attacked": attacked}.items():
    probabilities = np.exp(nn.log_softmax(minigrad.logits(model, image)))[0]
    captions[title] = f"{names[probabilities.argmax()]}, {probabilities.max():.1%}"
    print(f"{title:12}{captions[title]}")
print(f"largest change: {np.abs(change).max():.1f} of 255 levels")

# %% Look for the difference
figure = Figure(figsize=(10, 4.2), layout="constrained")
panels = [
    (x, f"The photograph\n{captions['photograph']}", BLUE),
    (0.5 + change / (2 * LEVELS), f"The change, at most {LEVELS} of 255 levels\nmagnified to the full range", "black"),
    (attacked, f"Their sum, rounded to 8 bits\n{captions['attacked']}", RED),
]
for axes, (image, title, colour) in zip(figure.subplots(1, 3), panels, strict=True):
    axes.imshow(image[0].transpose(1, 2, 0))
    axes.set_title(title, color=colour)
    axes.set_axis_off()
save_figure(figure, "figures/photograph.png")

# %% Things to try
# - Set LEVELS = 1, and leave out the target. How few steps are enough for some wrong answer?
# - Add random signs of the same size instead. How many levels does chance need to change the answer?
# - Save the attacked image as a JPEG of quality 75, and classify that. Would an attacker who expects it be stopped?
