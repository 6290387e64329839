// Mints a token and votes, against `scorewire serve` with a type `helpfulness`:
//
//     npm install && SCOREWIRE_SECRET=... node vote.mjs http://127.0.0.1:8000
import jwt from "jsonwebtoken";

const [secret] = process.env.SCOREWIRE_SECRET.split(",");
const token = jwt.sign(
  { type: "helpfulness", trace_id: "4bf92f3577b34da6a3ce929d0e0e4736", source: { model: "small" } },
  secret,
  { audience: "scorewire:default", subject: "user-1", expiresIn: "1d" },
);

// A back end would hand the token to its page, where <scorewire-feedback> makes this request.
const reply = await fetch(`${process.argv[2]}/v1/feedback/helpfulness`, {
  method: "PUT",
  headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
  body: JSON.stringify({ rating: 4 }),
});
console.log(reply.status, await reply.text());
process.exitCode = reply.ok ? 0 : 1;
