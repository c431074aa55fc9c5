import { useState } from "preact/hooks";
import type { Message } from "../../api/types";
import { indentJson, isJson } from "../../lib/json";
import { Button } from "../../ui/button";
import { TextBlock } from "../../ui/text";

const ROW_BYTES = 16;

function hexDump(base64: string): string {
  const raw = atob(base64);
  const hex = (value: number, digits: number) => value.toString(16).padStart(digits, "0");
  const rows = [];
  for (let start = 0; start < raw.length; start += ROW_BYTES) {
    const row = raw.slice(start, start + ROW_BYTES);
    const codes = Array.from(row, (byte) => hex(byte.charCodeAt(0), 2)).join(" ");
    rows.push(`${hex(start, 4)}  ${codes.padEnd(ROW_BYTES * 3)} ${row.replace(/[^ -~]/g, ".")}`);
  }
  return rows.join("\n");
}

/** The easier way to read this body, if there is one. */
function formatted({ payload, payload_encoding: encoding }: Message): string | undefined {
  if (encoding === "base64") return hexDump(payload);
  return /^\s*[{[]/.test(payload) && isJson(payload) ? indentJson(payload) : undefined;
}

export function Body({ message }: { message: Message }) {
  const [isRaw, setRaw] = useState(false);
  const easier = formatted(message);
  const views =
    message.payload_encoding === "base64" ? ["as Base64", "as hex"] : ["as sent", "indented"];
  return (
    <section>
      <div class="spread">
        <h3>Body</h3>
        {easier && (
          <Button look="quiet" onClick={() => setRaw(!isRaw)}>
            Show {views[Number(isRaw)]}
          </Button>
        )}
      </div>
      {message.payload ? (
        <TextBlock label="Body" value={isRaw ? message.payload : (easier ?? message.payload)} />
      ) : (
        <small>Empty</small>
      )}
    </section>
  );
}
