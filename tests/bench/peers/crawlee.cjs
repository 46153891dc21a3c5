// Runs an http.batch job with Crawlee. It paces by registered domain, so on bare addresses it keeps no pace.
const { readFileSync } = require("node:fs");
const crawlee = require("@crawlee/http");

const { requests } = JSON.parse(readFileSync(process.argv[2], "utf8")).input;
crawlee.log.setLevel(crawlee.LogLevel.OFF);
const options = {
  minConcurrency: 16,
  maxConcurrency: 16,
  respectRobotsTxtFile: true,
  requestHandler({ request, response, body }) {
    console.log(JSON.stringify({ id: request.userData.id, status: response.statusCode, body: String(body) }));
  },
};
const inMemory = new crawlee.Configuration({ persistStorage: false });
new crawlee.HttpCrawler(options, inMemory).run(requests.map(({ id, url }) => ({ url, userData: { id } })));
