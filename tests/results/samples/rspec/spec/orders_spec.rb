RSpec.describe 'orders' do
  it('settles') { expect(30).to eq 31 }
  it('sums') {}
  after(:context) { raise 'the hook' if ENV['BROKEN'] }
end
