"""The frozen records that methods return, and their JSON form."""
