"""Files as people save them, turned into tables whose cells are not yet interpreted."""
