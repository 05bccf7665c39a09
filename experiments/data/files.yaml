# Your own files: data.annotations=A data.detections=D [data.test_annotations= data.test_detections=]
detector: null
