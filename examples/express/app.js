// A login that allows each account five wrong passwords a minute. Run:
//
//   weir serve --config weir.yaml
//   npm ci && node app.js
import express from "express";
import { limit } from "./weir.js";

const app = express();
app.use(limit((req) => [{ rule: "everyone", key: req.ip }]));

app.get("/", (req, res) => res.json({ message: "Hello." }));

app.post(
  "/login",
  express.json(),
  limit((req) => [{ rule: "login", key: String(req.body?.email) }]),
  async (req, res) => {
    if (req.body?.password !== "sesame") return res.sendStatus(401);
    await res.locals.refund(); // only wrong passwords count
    res.sendStatus(204);
  },
);

app.listen(process.env.PORT ?? 3000, "127.0.0.1");
