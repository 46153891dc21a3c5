//! Makes each table one that Markdown can hold. A GitHub table has one header row, no spans, no
//! table inside it, and as many cells in each row as in its first.

use crate::read::html::grid::Grid;
use crate::read::html::page::{Error, Page, attribute, name_of};
use dom_query::{NodeRef, TreeNode};

impl Page {
    /// Empty cells fill the places that a span covers, so that each value stays in its column.
    pub(super) fn square_off(&self, table: &NodeRef) -> Result<(), Error> {
        let grid = self.grid(table)?;
        if self.is_layout(table, &grid)? {
            unravel(table);
            return Ok(());
        }
        let caption = table
            .element_children()
            .into_iter()
            .find(|it| it.has_name("caption"));
        table.remove_children();
        if let Some(caption) = caption {
            table.append_child(&caption);
        }
        let has_header = grid.header_rows() > 0;
        for (index, row) in grid.rows.iter().enumerate() {
            self.count_output(grid.width * size_of::<TreeNode>())?;
            let name = if index == 0 && has_header { "th" } else { "td" };
            let new_row = table.tree.new_element("tr");
            for column in 0..grid.width {
                self.step()?;
                let own = row.slot(column).filter(|slot| slot.is_origin);
                let cell = own.map_or_else(|| table.tree.new_element(name), |slot| slot.cell);
                cell.rename(name);
                new_row.append_child(&cell);
            }
            table.append_child(&new_row);
        }
        Ok(())
    }

    /// Whether it only arranges a page. Its cells are then blocks like any other.
    fn is_layout(&self, table: &NodeRef, grid: &Grid) -> Result<bool, Error> {
        if attribute(table, "role").is_some_and(|role| matches!(&*role, "presentation" | "none")) {
            return Ok(true);
        }
        if grid.header_rows() > 0 {
            return Ok(false);
        }
        for node in table.descendants_it() {
            self.step()?;
            if matches!(
                name_of(&node).as_deref(),
                Some("table" | "pre" | "h1" | "h2" | "blockquote")
            ) {
                return Ok(true);
            }
        }
        Ok(grid.width < 2)
    }
}

/// Turns a table's own sections, rows and cells into plain blocks.
pub fn unravel(table: &NodeRef) {
    let mut parts = vec![*table];
    while let Some(part) = parts.pop() {
        if !part.has_name("td") && !part.has_name("th") && !part.has_name("caption") {
            parts.extend(part.element_children());
        }
        part.rename("div");
    }
}
