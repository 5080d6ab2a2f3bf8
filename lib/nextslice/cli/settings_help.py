"""The settings as `--help` lists them. They stand here, since importing their model would make it slow."""

SETTINGS = {
    "The study": {
        "labels": "The classes, such as liver,tumour. Without them, the first page asks",
        "state_dir": "Where labels and models are kept (default: STUDIES/nextslice)",
        "import_labels": "A folder of finished masks to learn from",
        "import_as": "auto, complete or partial: how much of each imported mask counts",
        "plane": "axial, coronal or sagittal, for volumes with no thick slices",
        "second_reading": "The share, from 0 to 1, that a second person labels blind",
        "second_reading_of": "slices or cases",
        "target_dice": "The Dice that every class should reach before the advice is to stop",
    },
    "Choosing slices": {
        "strategy": "What picks the next slices (default: entropy-cover)",
        "batch_size": "Slices between two rounds of training (default: 8)",
        "candidates": "How many slices a hybrid strategy's first step keeps",
        "max_scored": "The most slices that a round scores",
        "draw_map": "true or false: the dashboard's map of the pool",
        "request_size": "The most slices in one request (default: 1)",
        "request_parts": "true or false: ask for only a box of a crowded slice",
        "audit_every": "One request in so many measures the model (default: 8; 0 for none)",
        "lease_minutes": "How long a request keeps its slices from others (default: 60)",
        "seed": "Default: 0",
    },
    "Training": {
        "recipe": "default, paper, deal or deal-paper",
        "auto_train": "true or false: start a round after each batch",
        "start_weights": "A nextslice model to begin from",
        "keep_models": "How many rounds keep their model (default: 5)",
        "validation": "true or false: keep some patients for validation",
        "steps": "Optimiser steps a round",
        "loss": "dice-ce, dice-bce, focal-dice or frame-dice-ce",
        "network": "auto, unet or convnext",
        "width": "The network's channels",
        "max_size": "The longest side of the network's input, in pixels",
        "patch_size": "The side of a training patch",
    },
    "The recipes deal and deal-paper": {
        "classes": "The table of each frame's class (default: its folder)",
        "targets": "The table's classes that show the finding, such as benign,malignant",
        "cams": "tuned or paper",
        "weak_labels": "fading, always or never",
        "pseudo_labels": "true or false",
        "ablation": "none, discrepancy, model-divergence or cam-divergence",
        "classifier_steps": "The classifier's optimiser steps",
        "stages": "How many of the ResNet's four stages the segmenter keeps",
    },
    "The machine": {
        "device": "auto, cpu, cuda or cuda:N",
        "threads": "CPU threads for training",
        "weights": "The folder that `nextslice weights` wrote, for a machine with no network",
        "imagenet_weights": "One network's weights, as a file",
        "sam": "true or false: use SAM for clicks",
        "predict_ahead": "true or false: predict the next slices before they are opened",
    },
}

# "\b" keeps a paragraph from being wrapped.
SETTINGS_HELP = "Settings, each as --conf KEY VALUE. docs/settings.md says more.\n\n" + "\n\n".join(
    "\n".join(["\b", f"{title}:", *(f"  {key:19}{meaning}" for key, meaning in keys.items())])
    for title, keys in SETTINGS.items()
)
