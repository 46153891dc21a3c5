//! Finds for each new record the old one that it stands for. Pure.

use super::index::Record;

/// What a new record is to the old ones, with the number of its counterpart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Added,
    Same(u32),
    Changed(u32),
    /// It says nothing, as when an earlier new record is equal to it. A list that shifts while it is paged
    /// shows a row twice.
    Ignored,
}

pub struct Pairing {
    /// For each new record.
    pub fates: Vec<Fate>,
    /// For each old record, whether a new one stands for it.
    pub is_found: Vec<bool>,
    /// A new record that differs from another with its key.
    pub first_with_shared_key: Option<usize>,
}

/// Of the records that share a key, the equal ones are paired first, and then the others in their order.
pub fn pair(old: &[Record], new: &[Record]) -> Pairing {
    let mut pairing = Pairing {
        fates: vec![Fate::Added; new.len()],
        is_found: vec![false; old.len()],
        first_with_shared_key: None,
    };
    let (old_order, new_order) = (sorted(old), sorted(new));
    let mut rest = old_order.as_slice();
    for group in new_order.chunk_by(|&one, &other| new[one as usize].key == new[other as usize].key)
    {
        let key = new[group[0] as usize].key;
        rest = &rest[rest.partition_point(|&it| old[it as usize].key < key)..];
        let old_group = &rest[..rest.partition_point(|&it| old[it as usize].key == key)];
        pairing.pair_group((old, old_group), (new, group));
    }
    pairing
}

impl Pairing {
    /// Each group has the numbers of the records with one key, sorted by value.
    fn pair_group(
        &mut self,
        (old, old_group): (&[Record], &[u32]),
        (new, group): (&[Record], &[u32]),
    ) {
        let mut unpaired = Vec::new();
        let equals =
            group.chunk_by(|&one, &other| new[one as usize].value == new[other as usize].value);
        for (place, equal) in equals.enumerate() {
            let first = equal[0] as usize;
            for &later in &equal[1..] {
                self.fates[later as usize] = Fate::Ignored;
            }
            if place > 0 && self.first_with_shared_key.is_none() {
                self.first_with_shared_key = Some(first);
            }
            match old_group.binary_search_by_key(&new[first].value, |&it| old[it as usize].value) {
                Ok(at) => {
                    self.fates[first] = Fate::Same(old_group[at]);
                    self.is_found[old_group[at] as usize] = true;
                }
                Err(_) => unpaired.push(first),
            }
        }
        let mut unfound = old_group.to_vec();
        unfound.retain(|&it| !self.is_found[it as usize]);
        unfound.sort_unstable();
        unpaired.sort_unstable();
        for (number, earlier) in unpaired.into_iter().zip(unfound) {
            self.change(number, earlier);
        }
    }

    pub fn change(&mut self, number: usize, earlier: u32) {
        self.fates[number] = Fate::Changed(earlier);
        self.is_found[earlier as usize] = true;
    }

    /// Frees the old record that it has changed, if there is one.
    pub fn ignore(&mut self, number: usize) {
        if let Fate::Changed(earlier) = self.fates[number] {
            self.is_found[earlier as usize] = false;
        }
        self.fates[number] = Fate::Ignored;
    }

    /// The numbers of the old records that no new one stands for.
    pub fn unfound(&self) -> impl Iterator<Item = usize> {
        (0..self.is_found.len()).filter(|&number| !self.is_found[number])
    }
}

fn sorted(records: &[Record]) -> Vec<u32> {
    let mut numbers: Vec<u32> = (0..records.len() as u32).collect();
    numbers.sort_unstable_by_key(|&it| (records[it as usize].key, records[it as usize].value, it));
    numbers
}
