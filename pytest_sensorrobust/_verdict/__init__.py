"""The core: plan, execute, score, check, diagnose and summarise, in one module each. Start at `runner`."""
