"""The starter bundle and the recipe that rebuilds it."""
