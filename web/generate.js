// Reads the API's JSON Schema on standard input, and prints it as TypeScript. scripts/surface runs it.
import { json } from "node:stream/consumers";
import { compile } from "json-schema-to-typescript";

const types = await compile(await json(process.stdin), "Models", {
  additionalProperties: false,
  bannerComment: "// Generated from the Python models of the HTTP API by scripts/surface. Do not edit.",
});
process.stdout.write(types);
