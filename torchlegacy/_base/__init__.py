"""What every layer shares: tables, objects, errors, the class registry and call signatures."""
