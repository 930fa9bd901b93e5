"""FeatureX's map for a pretrained ResNet-50: `python examples/resnet_map.py [PHOTO]`.

Needs `pip install transformers`, and downloads microsoft/resnet-50 (100 MB) on first use.
"""

import sys

import numpy as np
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image
from transformers import ResNetForImageClassification

import featsieve as fs

IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

photo = Image.open(sys.argv[1]) if sys.argv[1:] else Image.fromarray(load_sample_image("china.jpg"))
crop = ImageOps.fit(photo.convert("RGB"), (256, 256)).crop((16, 16, 240, 240))
image = ((np.asarray(crop) / 255 - IMAGENET_MEAN) / IMAGENET_SPREAD).transpose(2, 0, 1)

model = ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
result = fs.featurex_map(image, model=model, layer="resnet.encoder.stages.3")
result.to_html("resnet_map.html")
print(f"{model.config.id2label[result.top_class]}: see resnet_map.html")
