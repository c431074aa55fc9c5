// Bundles the console into the folder that the binary embeds. With --check it only compares.

import fs from "node:fs";
import path from "node:path";
import process from "node:process";
import { build } from "esbuild";

const OUTPUT = "../crates/admin/console";

/** The licence of every package that has code in the bundle. */
function licences() {
  const { packages } = JSON.parse(fs.readFileSync("package-lock.json", "utf8"));
  return Object.entries(packages)
    .filter(([folder, { dev }]) => folder && !dev)
    .map(([folder, { version }]) => {
      const text = fs.readFileSync(`${folder}/LICENSE`, "utf8").trim();
      return `${folder.replace("node_modules/", "")} ${version}\n\n${text}\n`;
    })
    .join("\n\n");
}

async function bundle() {
  const { outputFiles } = await build({
    entryPoints: { console: "src/main.tsx" },
    outdir: OUTPUT,
    bundle: true,
    minify: true,
    write: false,
    target: ["chrome123", "firefox121", "safari17.5"],
    legalComments: "none",
    banner: { js: "/* Built from console/. The libraries' notices are in licences.txt. */" },
  });
  return new Map([
    ...outputFiles.map((file) => [path.basename(file.path), file.text]),
    ...fs.readdirSync("static").map((name) => [name, fs.readFileSync(`static/${name}`, "utf8")]),
    ["licences.txt", licences()],
  ]);
}

function isCurrent(files) {
  const names = fs.readdirSync(OUTPUT);
  const matches = (name) => fs.readFileSync(`${OUTPUT}/${name}`, "utf8") === files.get(name);
  return names.length === files.size && names.every(matches);
}

const files = await bundle();
if (!process.argv.includes("--check")) {
  fs.rmSync(OUTPUT, { recursive: true, force: true });
  fs.mkdirSync(OUTPUT);
  files.forEach((text, name) => fs.writeFileSync(`${OUTPUT}/${name}`, text));
} else if (!isCurrent(files)) {
  process.stderr.write("crates/admin/console is out of date: run `npm run build` in console/\n");
  process.exitCode = 1;
}
