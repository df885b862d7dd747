"""The only code that knows HTTP: MONAI Label's protocol, the viewer's routes, logins, the guard."""
