"""`pombo doctor`: what would keep a role from starting or from working well here. It only reads."""
