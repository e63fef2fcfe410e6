// Bundles the app and the phone's page into the Python package, where the daemon serves them.
import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { basename, extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { initWasm, Resvg } from "@resvg/resvg-wasm";
import { build } from "esbuild";

const here = fileURLToPath(new URL(".", import.meta.url));
const target = join(here, "../src/bridgelog/api/static");

const common = {
  absWorkingDir: here,
  format: "esm",
  target: "es2022",
  bundle: true,
  minify: true,
  logLevel: "warning",
};

const { metafile } = await build({
  ...common,
  entryPoints: ["src/main.tsx", "src/icon.svg"],
  entryNames: "[name]-[hash]",
  outdir: join(target, "assets"),
  loader: { ".svg": "copy" },
  metafile: true,
});

let page = await readFile(join(here, "src/index.html"), "utf8");
for (const file of Object.keys(metafile.outputs)) {
  page = page.replace(`"built${extname(file)}"`, `"/assets/${basename(file)}"`);
}
await writeFile(join(target, "index.html"), page);

// The last build's files go only now, so that a daemon that is running always has a page to serve.
const built = Object.keys(metafile.outputs).map((file) => basename(file));
for (const name of await readdir(join(target, "assets"))) {
  if (!built.includes(name)) await rm(join(target, "assets", name), { force: true });
}

// One flat folder, which is all that the phone's listener serves.
await build({
  ...common,
  entryPoints: ["src/phone/main.tsx", "src/phone/index.html", "src/phone/manifest.json", "src/icon.svg"],
  entryNames: "[name]",
  outdir: join(target, "phone"),
  loader: { ".svg": "copy", ".html": "copy", ".json": "copy" },
});

// A home screen wants PNG. It rounds the corners itself, and iOS paints whatever is transparent black.
await initWasm(readFile(new URL(import.meta.resolve("@resvg/resvg-wasm/index_bg.wasm"))));
const square = (await readFile(join(here, "src/icon.svg"), "utf8")).replace(/ rx="\d+"/, "");
for (const size of [180, 512]) {
  const picture = new Resvg(square, { fitTo: { mode: "width", value: size } }).render();
  await writeFile(join(target, "phone", `icon-${size}.png`), picture.asPng());
}
