// Opens models on onnxruntime-web's JavaScript provider, all in one page of Chromium.
// Each line of input is a model in base64. Each line of output is JSON: its log, and any error.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { createInterface } from "node:readline";

const [modules, executablePath] = process.argv.slice(2);
const { chromium } = createRequire(resolve(modules, "index.js"))("playwright-core");
const FLAGS = [
  "--enable-unsafe-webgpu",
  "--use-webgpu-adapter=swiftshader",
  "--enable-features=Vulkan",
  "--use-vulkan=swiftshader",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

function serve(request, response) {
  const [, name, extension] = request.url.match(/^\/(ort[\w.-]+\.(mjs|wasm))$/) ?? [];
  const types = { mjs: "text/javascript", wasm: "application/wasm" };
  response.setHeader("Content-Type", types[extension] ?? "text/html");
  response.end(name && readFileSync(resolve(modules, "onnxruntime-web/dist", name)));
}

async function start() {
  window.log = [];
  for (const level of ["debug", "log", "info", "warn", "error"]) {
    console[level] = (line) => /VerifyEachNode/.test(line) && log.push(line);
  }
  if (!(await navigator.gpu.requestAdapter())) throw new Error("Chromium has no WebGPU adapter");
  window.ort = await import("/ort.min.mjs");
  ort.env.wasm.numThreads = 1;
}

async function open(model) {
  log.length = 0;
  let error = "";
  try {
    const options = { executionProviders: ["webgpu"], logSeverityLevel: 0 };
    const session = await ort.InferenceSession.create(Uint8Array.fromBase64(model), options);
    await session.release();
  } catch (thrown) {
    error = String(thrown);
  }
  return JSON.stringify({ log: log.join("\n"), error });
}

const server = createServer(serve);
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const browser = await chromium.launch({ executablePath, args: FLAGS });
const page = await browser.newPage();
await page.goto(`http://127.0.0.1:${server.address().port}/`);
await page.evaluate(start);
for await (const model of createInterface({ input: process.stdin })) {
  const answer = await page.evaluate(open, model);
  console.log(answer);
  if (/RuntimeError|Aborted/.test(answer)) {
    // WebAssembly that has trapped cannot be trusted again.
    await page.reload();
    await page.evaluate(start);
  }
}
await browser.close();
server.close();
