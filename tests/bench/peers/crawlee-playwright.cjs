// Runs a crawl job with Crawlee's PlaywrightCrawler, or with its AdaptivePlaywrightCrawler, one page at a time.
// Arguments: "always" or "adaptive", the job, the browser, then the browser's flags.
const { readFileSync } = require("node:fs");
const crawlee = require("@crawlee/playwright");

const [mode, job, executablePath, ...args] = process.argv.slice(2);
const { start, rows } = JSON.parse(readFileSync(job, "utf8")).input;
crawlee.log.setLevel(crawlee.LogLevel.OFF);
const options = {
  maxConcurrency: 1,
  respectRobotsTxtFile: true,
  launchContext: { launchOptions: { executablePath, args } },
  async requestHandler({ request, waitForSelector, parseWithCheerio, pushData }) {
    await waitForSelector(rows.each);
    const $ = await parseWithCheerio();
    const elements = $(rows.each).toArray();
    await pushData({ url: request.url, rows: elements.map((element) => ({ text: $(element).text() })) });
  },
};

async function crawl() {
  const Crawler = mode === "adaptive" ? crawlee.AdaptivePlaywrightCrawler : crawlee.PlaywrightCrawler;
  const crawler = new Crawler(options, new crawlee.Configuration({ persistStorage: false }));
  await crawler.run(start);
  for (const item of (await crawler.getData()).items) console.log(JSON.stringify(item));
}

crawl();
