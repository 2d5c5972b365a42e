"""One module or folder for each rule of scheduling."""
