"""Reading what users have: annotation files in many formats, and photographs."""
