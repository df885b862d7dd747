"""What the server offers, as MONAI Label's three kinds of task, without importing MONAI Label."""
