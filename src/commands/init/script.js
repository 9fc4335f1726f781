// The environment of an EJS template. This evaluates to a function that runs a compiled template.
(template, secretsJson, environmentJson, decode, encode) => {
  // A number whose digits a double would change. It prints unchanged, and still works in
  // arithmetic.
  const exact = (digits) => ({
    [Symbol.toPrimitive]: (hint) => (hint === "number" ? Number(digits) : digits),
    toString: () => digits,
    toJSON: () => JSON.rawJSON(digits),
  });
  const secrets = JSON.parse(secretsJson, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? exact(source) : value);

  const buffer = (bytes) => ({
    length: bytes.length,
    toString: (encoding = "utf8") => known(encode(bytes, encoding)),
  });
  const known = (result) => {
    if (result === undefined) throw new RangeError();
    return result;
  };
  globalThis.Buffer = { from: (text, encoding = "utf8") => buffer(known(decode(String(text), encoding))) };
  globalThis.process = { env: JSON.parse(environmentJson) };

  const entities = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&#34;", "'": "&#39;" };
  const parts = [];
  const raw = (value) => parts.push(String(value ?? ""));
  const escaped = (value) => parts.push(String(value ?? "").replace(/[&<>"']/g, (c) => entities[c]));
  const stringifyIfJson = (value) => (typeof value === "object" ? JSON.stringify(value) : value);
  template({ secrets, stringifyIfJson }, raw, escaped);
  return parts.join("");
}
