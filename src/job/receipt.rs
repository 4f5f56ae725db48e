//! A receipt names one claim of one job: `<id>.<token in 16 hex digits>`.

const TOKEN_DIGITS: usize = 16;
/// The longest receipt: 19 digits, the dot and the token.
pub const MAX_LEN: usize = 36;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Receipt {
    pub id: i64,
    /// Random for each claim.
    pub token: i64,
}

impl Receipt {
    /// Accepts exactly what `write` produces.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (head, token) = text.split_last_chunk::<TOKEN_DIGITS>()?;
        let id = head.strip_suffix(b".").filter(|id| matches!(id, [b'1'..=b'9', ..]))?;
        let token = token.iter().try_fold(0, |token: i64, digit| match digit {
            b'0'..=b'9' => Some(token << 4 | i64::from(digit - b'0')),
            b'a'..=b'f' => Some(token << 4 | i64::from(digit - b'a' + 10)),
            _ => None,
        })?;
        Some(Self { id: str::from_utf8(id).ok()?.parse().ok()?, token })
    }

    pub fn write(self, text: &mut Vec<u8>) {
        text.clear();
        text.reserve(MAX_LEN);
        text.extend_from_slice(itoa::Buffer::new().format(self.id).as_bytes());
        text.push(b'.');
        let digit = |place| b"0123456789abcdef"[(self.token >> (4 * place)) as usize % 16];
        text.extend((0..TOKEN_DIGITS).rev().map(digit));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_random::Random;

    fn written(receipt: Receipt) -> Vec<u8> {
        let mut text = Vec::new();
        receipt.write(&mut text);
        text
    }

    fn any_receipt(random: &mut Random) -> Receipt {
        Receipt {
            id: (random.next() >> (1 + random.below(63))).max(1) as i64,
            token: random.next() as i64,
        }
    }

    #[test]
    fn every_receipt_reads_back() {
        let mut random = Random(1);
        for receipt in (0..10_000).map(|_| any_receipt(&mut random)) {
            assert!(written(receipt).len() <= MAX_LEN);
            assert_eq!(Receipt::parse(&written(receipt)), Some(receipt));
        }
    }

    #[test]
    fn no_receipt_has_a_second_spelling() {
        let mut random = Random(2);
        for _ in 0..100_000 {
            let mut text = written(any_receipt(&mut random));
            let (place, byte) = (random.below(text.len()), b"019afAFg.+- \0\xff"[random.below(14)]);
            match random.below(3) {
                0 => text[place] = byte,
                1 => text.insert(place, byte),
                _ => drop(text.remove(place)),
            }
            assert!(Receipt::parse(&text).is_none_or(|receipt| written(receipt) == text));
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in [
            "",
            "42",
            ".0000000000000000",
            "0.0000000000000000",
            "9223372036854775808.0000000000000000",
        ] {
            assert_eq!(Receipt::parse(text.as_bytes()), None, "{text}");
        }
    }
}
