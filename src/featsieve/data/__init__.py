"""Reading files, typing and encoding columns, and making folds."""
