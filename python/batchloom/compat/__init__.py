"""Drop-ins for other projects' loaders, one module each. See docs/migration/."""
