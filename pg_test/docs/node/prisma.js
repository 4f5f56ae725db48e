// Pauses a queue and reads an interval in each way, and prints what came of each.

import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClient } from "./client/index.js";

const prisma = new PrismaClient({ adapter: new PrismaPg({}) });
const ways = {
  "void": () => prisma.$queryRaw`SELECT queue_pause(${"queried"})`,
  "$executeRaw": () => prisma.$executeRaw`SELECT queue_pause(${"executed"})`,
  "void::text": () => prisma.$queryRaw`SELECT queue_pause(${"cast"})::text`,
  "interval": () => prisma.$queryRaw`SELECT lease FROM queue_settings`,
  "interval::text": () => prisma.$queryRaw`SELECT lease::text FROM queue_settings`,
};

const outcomes = {};
for (const [name, call] of Object.entries(ways)) {
  outcomes[name] = await call().then(() => "ok", (error) => error.message);
}
console.log(JSON.stringify(outcomes));
await prisma.$disconnect();
