// Tells the MQTT.js stories, and prints their names. Usage: node in-node.js URL
import mqtt from "mqtt";

import { run } from "./stories/mqtt.js";

console.log((await run(mqtt, process.argv[2])).join("\n"));
