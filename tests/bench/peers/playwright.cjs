// Prints one page's HTML with Playwright. Arguments: the browser, the URL, then the browser's flags.
const { chromium } = require("playwright-core");

async function printPage(executablePath, url, ...args) {
  const browser = await chromium.launch({ executablePath, args });
  const page = await browser.newPage();
  await page.goto(url);
  console.log(JSON.stringify({ html: await page.content() }));
  await browser.close();
}

printPage(...process.argv.slice(2));
