output: stored
encoder: {name: 'colour_encoder:ColourEncoder'}
knowledge: {articles: paint.md, dedup_embeddings: wording.npy}
corpus: {video_folder: videos, segment_seconds: 2}
