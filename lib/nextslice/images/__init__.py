"""Read images and masks from files into arrays, and write masks back."""
