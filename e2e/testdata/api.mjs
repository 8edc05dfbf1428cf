// An Express API that knows nothing of Weir. It takes Express from the example.
import { createRequire } from "node:module";

const express = createRequire(new URL("../../examples/express/", import.meta.url))("express");
const app = express();
let logins = 0;

app.post("/login", express.json(), express.urlencoded(), (req, res) => {
  logins++;
  res.sendStatus(req.body?.password === "sesame" ? 204 : 401);
});
app.get("/logins", (req, res) => res.json(logins));
app.get("/events", (req, res) => {
  res.type("text/event-stream").write("data: first\n\n");
  app.once("finish", () => res.end("data: last\n\n"));
});
app.post("/finish", (req, res) => res.json(app.emit("finish")));
app.get("/{*rest}", (req, res) => res.json({ url: req.originalUrl, headers: req.headers }));

app.listen(process.env.PORT, "127.0.0.1");
