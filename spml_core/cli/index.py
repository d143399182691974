"""The commands as `spml --help` lists them. Each one's module loads only when it is called."""

# For each heading: a command's name, its module, and its line.
INDEX = {
    "Start": [
        ("app", "app", "Open the dashboard. `spml` alone does the same."),
        ("add", "datasets", "Add your own dataset."),
        ("update", "datasets", "Take in new photographs and changed labels."),
        ("edit-classes", "datasets", "Add, rename, merge or drop classes."),
        ("download", "datasets", "Download COCO."),
        ("list", "listing", "List the datasets."),
        ("show", "datasets", "Summarise a dataset, or show one image."),
        ("features", "datasets", "Extract or import features."),
    ],
    "Study label bias": [
        ("biases", "labels", "List the biases that a dataset can supply."),
        ("labels", "labels", "Draw, import or export label sets."),
        ("train", "train", "Train models; by default, the paper's table."),
        ("results", "results", "Print the tables of results."),
        ("compare", "results", "Test the gap between two cells."),
        ("classes", "results", "Show which classes suffer."),
        ("names", "results", "Show which class names a run trusted."),
        ("heatmap", "results", "Show where a run sees a class."),
        ("simulate", "missing", "Leave positives unlabelled in synthetic data."),
        ("sweep", "missing", "Leave positives unlabelled in a dataset."),
        ("annotators", "labels", "Find out which bias people have."),
        ("vocabulary", "labels", "Edit the words that match captions to classes."),
    ],
    "Publish your own method": [
        ("arrays", "train", "Write features and labels, to train on elsewhere."),
        ("scores", "train", "Add scores that were made elsewhere."),
        ("figure", "results", "Write one figure."),
        ("export", "results", "Write a run's scores or weights."),
        ("report", "results", "Write everything as one HTML file."),
    ],
    "Tag your own photographs": [
        ("ask", "predict", "Get the questions that are most worth answering."),
        ("pilot", "answers", "Choose images to label fully."),
        ("review", "predict", "List the labels most probably missing."),
        ("answers", "answers", "Take back a filled-in sheet, or undo answers."),
        ("retrain", "predict", "Train on the labels and the newest answers."),
        ("choose-model", "predict", "Make another run the current model."),
        ("quality", "predict", "Estimate how good a model's labels are."),
        ("thresholds", "predict", "Set a precision or recall target for a class."),
        ("predict", "predict", "Tag new photographs."),
        ("complete", "predict", "Export the labels as a model completes them."),
        ("model", "predict", "Save a model as one file."),
        ("budget", "budget", "Price further labels against what they gain."),
    ],
    "Keep the workspace": [
        ("jobs", "jobs", "List, cancel or retry background jobs."),
        ("stored", "upkeep", "List what was made from a dataset."),
        ("remove", "upkeep", "Move a dataset, or some of that, to the trash."),
        ("restore", "upkeep", "Bring it back."),
        ("trash", "upkeep", "List or empty the trash."),
        ("repair", "upkeep", "Make damaged or deleted files again."),
    ],
}
MODULES = {name: module for entries in INDEX.values() for name, module, _ in entries}
