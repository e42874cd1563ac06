"""Programs that build Tensorwire. They are not part of the installed package."""
