//! Where DataFusion's own operators spill. Its default files have names, and outlive a killed process.

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;
use sheaf_steps::operator::Scratch;

const READ_BYTES: u64 = 256 << 10;

pub struct Nameless;

#[derive(Clone)]
struct File(Arc<Scratch>);

impl TempFileFactory for Nameless {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(File(Arc::new(Scratch::new()?))))
    }
}

impl SpillFile for File {
    fn size(&self) -> Option<u64> {
        Some(self.0.size())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let (file, mut offset) = (self.0.clone(), 0);
        Ok(Box::pin(futures::stream::iter(std::iter::from_fn(move || {
            let mut bytes = vec![0; READ_BYTES.min(file.size() - offset) as usize];
            let read = (!bytes.is_empty()).then(|| file.read(offset, &mut bytes))?;
            offset += bytes.len() as u64;
            Some(read.map(|()| bytes.into()).map_err(Into::into))
        }))))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl io::Write for File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(self.0.reserve(bytes.len()), bytes).map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for File {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
