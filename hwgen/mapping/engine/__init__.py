"""From a program to one engine, on which its layers take turns."""
