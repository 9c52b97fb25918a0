"""Value types shared by plugins, the engine and the reports."""
