//! Lays a table out as a browser does, so that each cell has its columns and rows whatever the spans
//! are. Markdown and `rows.table` both read this grid.

use super::page::{Error, Page, attribute, name_of};
use super::visibility::is_unseen;
use dom_query::{NodeRef, local_name};

/// HTML's own limit.
const MAX_COLSPAN: usize = 1000;

pub struct Grid<'a> {
    /// The table's own rows: those of its head, of its bodies, and then of its foot.
    pub rows: Vec<GridRow<'a>>,
    /// Columns in which no cell starts are not counted, as a `colspan="99"` makes them.
    pub width: usize,
    has_body: bool,
}

pub struct GridRow<'a> {
    pub element: NodeRef<'a>,
    pub is_in_head: bool,
    /// By column. It may be shorter than the table is wide.
    slots: Vec<Option<Slot<'a>>>,
}

/// A place in the grid that a cell covers.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub cell: NodeRef<'a>,
    /// Whether the cell starts here, and does not only span this place.
    pub is_origin: bool,
}

/// A cell that also covers rows further down.
#[derive(Clone, Copy)]
struct Overhang<'a> {
    cell: NodeRef<'a>,
    rows_left: usize,
}

impl Page {
    pub(super) fn grid<'a>(&self, table: &NodeRef<'a>) -> Result<Grid<'a>, Error> {
        let mut sections = table.element_children();
        let is_body = |section: &NodeRef| section.has_name("tbody") || section.has_name("tr");
        let mut grid = Grid {
            rows: Vec::new(),
            width: 0,
            has_body: sections.iter().any(is_body),
        };
        sections.retain(|section| !is_unseen(section));
        sections.sort_by_key(|section| match name_of(section) {
            Some(local_name!("thead")) => 0,
            Some(local_name!("tfoot")) => 2,
            _ => 1,
        });
        // A span ends with its section. In XHTML, rows may stand in the table itself.
        let mut loose_overhangs = Vec::new();
        for section in sections {
            if section.has_name("tr") {
                self.add_row(&mut grid, &section, false, &mut loose_overhangs)?;
                continue;
            }
            let mut overhangs = Vec::new();
            for row in section.element_children() {
                if row.has_name("tr") {
                    self.add_row(&mut grid, &row, section.has_name("thead"), &mut overhangs)?;
                }
            }
        }
        Ok(grid)
    }

    /// A row that is folded away counts, since scripts page and filter a table by hiding rows.
    fn add_row<'a>(
        &self,
        grid: &mut Grid<'a>,
        row: &NodeRef<'a>,
        is_in_head: bool,
        overhangs: &mut Vec<Option<Overhang<'a>>>,
    ) -> Result<(), Error> {
        let mut slots: Vec<_> = overhangs.iter_mut().map(hang_over).collect();
        self.count_output(slots.len() * size_of::<Slot>())?;
        let mut column = 0;
        for cell in row.element_children() {
            self.step()?;
            if !(cell.has_name("td") || cell.has_name("th")) || is_unseen(&cell) {
                continue;
            }
            while slots.get(column).is_some_and(Option::is_some) {
                column += 1;
            }
            let end = column + span(&cell, "colspan").clamp(1, MAX_COLSPAN);
            self.count_output((end - column) * size_of::<Slot>())?;
            slots.resize(slots.len().max(end), None);
            overhangs.resize(overhangs.len().max(end), None);
            // A `rowspan` of 0 reaches to the end of the section.
            let rows_left = span(&cell, "rowspan").wrapping_sub(1);
            for covered in column..end {
                let is_origin = covered == column;
                slots[covered] = Some(Slot { cell, is_origin });
                overhangs[covered] = Some(Overhang { cell, rows_left });
            }
            grid.width = grid.width.max(column + 1);
            column = end;
        }
        if column > 0 {
            grid.rows.push(GridRow {
                element: *row,
                is_in_head,
                slots,
            });
        }
        Ok(())
    }
}

impl Grid<'_> {
    /// How many rows at the top are its header: its head, or else the first rows that have only `th`.
    pub fn header_rows(&self) -> usize {
        let in_head = self.rows.iter().take_while(|row| row.is_in_head).count();
        let leading = self.rows.iter().take_while(|row| row.has_only_headers());
        match in_head {
            0 => leading.count(),
            _ if self.has_body => in_head,
            // A `thead` that is never closed has taken in the rows of the body.
            _ => leading.count().clamp(1, in_head),
        }
    }
}

impl<'a> GridRow<'a> {
    pub fn slot(&self, column: usize) -> Option<Slot<'a>> {
        *self.slots.get(column)?
    }

    /// The corner of a table with headers on two sides is often an empty `td`.
    fn has_only_headers(&self) -> bool {
        let cells = || self.slots.iter().flatten().map(|slot| slot.cell);
        let is_header = |cell: &NodeRef| cell.has_name("th");
        let is_corner =
            |(column, cell): (usize, NodeRef)| column == 0 && cell.text().trim().is_empty();
        cells().any(|cell| is_header(&cell))
            && cells()
                .enumerate()
                .all(|it| is_header(&it.1) || is_corner(it))
    }
}

/// The slot that a cell from above takes in the next row.
fn hang_over<'a>(overhang: &mut Option<Overhang<'a>>) -> Option<Slot<'a>> {
    let overhang = overhang.as_mut().filter(|it| it.rows_left > 0)?;
    overhang.rows_left -= 1;
    Some(Slot {
        cell: overhang.cell,
        is_origin: false,
    })
}

/// As in browsers, what follows the digits is ignored, as in `2;` or `100%`.
fn span(cell: &NodeRef, name: &str) -> usize {
    let number = |written: &str| {
        written
            .trim()
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    attribute(cell, name)
        .and_then(|it| number(&it))
        .unwrap_or(1)
}
