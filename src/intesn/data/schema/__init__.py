"""Tables: their cells, the roles of their columns, and the recordings that they hold."""
