//! Reads device code while another thread still traces the host.
//!
//! Only tracing says for certain what the modules are, but the wrappers nearly always predict
//! them. A wrong guess wastes time and changes no result.

use foldhash::HashMap;

use super::FileReader;
use crate::fatbin::{Identity, Stored};
use crate::model::{DeviceCode, Form};
use crate::register::HostModule;
use crate::scan::locate::Located;

#[derive(Default)]
pub struct ReadAhead<'a>(HashMap<Identity, DeviceCode<'a>>);

impl<'a> ReadAhead<'a> {
    pub fn of(reader: &FileReader<'_, 'a>, form: Form, expected: &[Located<'a>]) -> Self {
        let own = expected.iter().filter(|one| one.lender.is_none());
        let (identities, stored): (Vec<Identity>, Vec<&Stored>) =
            own.filter_map(|one| Some((one.stored.identity()?, &one.stored))).unzip();
        Self(identities.into_iter().zip(reader.read_all(form, &stored)).collect())
    }

    /// Adds the code that is borrowed from a static library, which only the registrations delimit.
    pub fn add_shares(
        &mut self,
        reader: &FileReader<'_, 'a>,
        located: &[Located<'a>],
        modules: &[HostModule],
    ) {
        for (located, module) in located.iter().zip(modules) {
            let share = reader.read_share(located, &module.registrations);
            self.0.extend(located.stored.identity().zip(share));
        }
    }

    /// The device code of each of `located`, reading now whatever was not foreseen.
    pub fn finish(
        mut self,
        reader: &FileReader<'_, 'a>,
        form: Form,
        located: &[Located<'a>],
    ) -> Vec<DeviceCode<'a>> {
        let (mut early, mut unforeseen) = (Vec::new(), Vec::new());
        for Located { stored, .. } in located {
            let device = stored.identity().and_then(|identity| self.0.remove(&identity));
            if device.is_none() {
                unforeseen.push(stored);
            }
            early.push(device);
        }
        let mut late = reader.read_all(form, &unforeseen).into_iter();
        early.into_iter().filter_map(|device| device.or_else(|| late.next())).collect()
    }
}
