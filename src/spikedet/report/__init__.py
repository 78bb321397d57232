"""What a run found and cost, as data, and that data as JSON, a terminal table, CSV, pictures and an HTML page."""
