"""FeatureX as published by Liang, Zhang, Zheng and Bai (2025)."""
