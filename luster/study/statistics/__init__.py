"""Statistics of votes and ratings that come in clusters, usually one for each rater."""
