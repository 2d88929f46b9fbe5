"""Where samples lie: the embedding and nearest neighbours."""
