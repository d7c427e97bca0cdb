"""The file formats that an evaluation reads."""
