// node run_in_node.cjs MODEL.onnx < images.json: each image's outputs from onnxruntime-web, as JSON.
const fs = require("node:fs");
const ort = require("onnxruntime-web");

async function main() {
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(fs.readFileSync(process.argv[2]));
  const results = [];
  for (const image of JSON.parse(fs.readFileSync(0, "utf8"))) {
    const rows = image.scores.length;
    const outputs = await session.run({
      boxes: new ort.Tensor("float32", image.boxes.flat(), [rows, 4]),
      scores: new ort.Tensor("float32", image.scores, [rows]),
      labels: new ort.Tensor("int64", image.labels.map(BigInt), [rows]),
      image_size: new ort.Tensor("float32", image.image_size, [2]),
    });
    results.push(["new_scores", "new_boxes", "keep"].map((name) => Array.from(outputs[name].data)));
  }
  console.log(JSON.stringify(results));
}

main();
