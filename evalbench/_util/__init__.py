"""What any program needs and no library gives."""
