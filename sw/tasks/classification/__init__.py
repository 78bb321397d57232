"""Classification: one class for each image or recording, judged by top-1 and top-5 accuracy."""
