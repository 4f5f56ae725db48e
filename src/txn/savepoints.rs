//! A value for each savepoint, which is merged outward on release and dropped on rollback.

pub trait Merge: Default {
    /// Takes over the value of a savepoint that was released.
    fn merge(&mut self, inner: Self);
}

/// One `T` for each nesting level that has any, outermost first. Level 1 is the transaction.
#[derive(Debug)]
pub struct PerSavepoint<T>(Vec<(u32, T)>);

impl<T: Merge> PerSavepoint<T> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// The value of the current level.
    pub fn at(&mut self, level: u32) -> &mut T {
        if self.0.last().is_none_or(|(last, _)| *last < level) {
            self.0.push((level, T::default()));
        }
        &mut self.0.last_mut().expect("just ensured").1
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn levels(&mut self) -> impl Iterator<Item = (u32, &mut T)> {
        self.0.iter_mut().map(|(level, value)| (*level, value))
    }

    /// Removes the value of the level that is ending.
    pub fn take(&mut self, level: u32) -> Option<T> {
        let mut taken = self.0.pop_if(|(last, _)| *last >= level)?.1;
        while let Some((_, mut outer)) = self.0.pop_if(|(last, _)| *last >= level) {
            outer.merge(taken);
            taken = outer;
        }
        Some(taken)
    }

    pub fn release(&mut self, level: u32) {
        if let Some(inner) = self.take(level) {
            self.at(level - 1).merge(inner);
        }
    }
}
