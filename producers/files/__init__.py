"""Opens, unpacks and recognises files for every source."""
